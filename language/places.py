"""Places that are recognised in any letter case, in the notation of `words`."""

REGIONS = """
north/northern/北部/北方/北区 south/southern/南部/南方/南区 east/eastern/东部/东区
west/western/西部/西区 central/中部 northeast/north_east/东北 northwest/north_west/西北
southeast/south_east/东南 southwest/south_west/西南 midwest
华东/east_china 华南/south_china 华北/north_china 华中/central_china 华西 长三角 珠三角 京津冀
domestic/国内/境内 overseas/abroad/国外/海外/境外 emea apac latam middle_east/中东
asia/亚洲 europe/欧洲 africa/非洲 oceania/大洋洲 north_america/北美 south_america/南美
"""

COUNTRIES = """
china/中国 usa/the_us/u_._s/america/united_states/美国 uk/britain/united_kingdom/英国 england scotland
wales ireland/爱尔兰 france/法国 germany/德国 italy/意大利 spain/西班牙 portugal/葡萄牙
netherlands/holland/荷兰 belgium/比利时 switzerland/瑞士 austria/奥地利 sweden/瑞典 norway/挪威
denmark/丹麦 finland/芬兰 iceland/冰岛 poland/波兰 czechia/捷克 hungary/匈牙利 romania greece/希腊
ukraine/乌克兰 russia/俄罗斯 turkey/土耳其 israel/以色列 iran/伊朗 iraq/伊拉克 saudi/沙特 uae/阿联酋
qatar egypt/埃及 morocco nigeria/尼日利亚 niger kenya ghana ethiopia india/印度 pakistan/巴基斯坦
bangladesh nepal sri_lanka japan/日本 korea/韩国 mongolia/蒙古 vietnam/越南 thailand/泰国 cambodia
myanmar/缅甸 malaysia/马来西亚 singapore/新加坡 indonesia/印尼/印度尼西亚 philippines/菲律宾
australia/澳大利亚/澳洲 new_zealand/新西兰 canada/加拿大 mexico/墨西哥 cuba brazil/巴西
argentina/阿根廷 chile/智利 peru/秘鲁 colombia venezuela slovakia slovenia
"""

PROVINCES = """
hebei/河北 shanxi/山西 liaoning/辽宁 jilin/吉林 heilongjiang/黑龙江 jiangsu/江苏 zhejiang/浙江
anhui/安徽 fujian/福建 jiangxi/江西 shandong/山东 henan/河南 hubei/湖北 hunan/湖南 guangdong/广东
hainan/海南 sichuan/四川 guizhou/贵州 yunnan/云南 shaanxi/陕西 gansu/甘肃 qinghai/青海 taiwan/台湾
内蒙古/内蒙 guangxi/广西 tibet/西藏 ningxia/宁夏 xinjiang/新疆 hong_kong/香港 macau/澳门
alabama alaska arizona arkansas california/加州 colorado connecticut delaware florida georgia hawaii
idaho illinois indiana iowa kansas kentucky louisiana maine maryland massachusetts michigan
minnesota mississippi missouri montana nebraska nevada new_hampshire new_jersey new_mexico carolina
dakota ohio oklahoma oregon pennsylvania rhode_island tennessee texas utah vermont virginia
washington/华盛顿 wisconsin wyoming ontario quebec
"""

CITIES = """
beijing/北京 shanghai/上海 tianjin/天津 chongqing/重庆 guangzhou/广州 shenzhen/深圳 hangzhou/杭州
nanjing/南京 suzhou/苏州 chengdu/成都 wuhan/武汉 xian/西安 changsha/长沙 zhengzhou/郑州 qingdao/青岛
jinan/济南 shenyang/沈阳 dalian/大连 harbin/哈尔滨 changchun/长春 shijiazhuang/石家庄 taiyuan/太原
hefei/合肥 fuzhou/福州 xiamen/厦门 nanchang/南昌 nanning/南宁 kunming/昆明 guiyang/贵阳 lanzhou/兰州
xining/西宁 yinchuan/银川 lhasa/拉萨 haikou/海口 sanya/三亚 urumqi/乌鲁木齐 hohhot/呼和浩特 ningbo/宁波
wuxi/无锡 changzhou/常州 wenzhou/温州 foshan/佛山 dongguan/东莞 zhuhai/珠海 yantai/烟台 xuzhou/徐州
quanzhou/泉州 nantong/南通 luoyang/洛阳 guilin/桂林 taipei/台北
new_york/nyc/纽约 los_angeles/洛杉矶 san_francisco/旧金山 san_diego san_jose chicago/芝加哥 houston
dallas austin phoenix philadelphia seattle/西雅图 portland boston/波士顿 denver atlanta miami orlando
detroit las_vegas toronto/多伦多 vancouver/温哥华 montreal london/伦敦 manchester dublin paris/巴黎
berlin/柏林 munich hamburg frankfurt madrid barcelona lisbon rome/罗马 milan amsterdam brussels
zurich vienna prague warsaw stockholm moscow/莫斯科 istanbul dubai/迪拜 cairo delhi mumbai bangalore
bangkok/曼谷 jakarta tokyo/东京 osaka/大阪 seoul/首尔 sydney/悉尼 melbourne/墨尔本
"""
