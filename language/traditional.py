"""The traditional forms of the simplified Chinese characters that the patterns of `scan.wording` use."""

# Each entry is a simplified character and then its traditional forms.
_ENTRIES = """
与與 东東 两兩 个個 为為爲 举舉 么麼麽 义義 乐樂 习習 乱亂 于於 亲親 们們 价價 会會 儿兒 关關 内內 写寫 决決 净淨 准準
几幾 则則 刚剛 别別 办辦 务務 劲勁 协協 单單 压壓 发發髮 号號 后後 吗嗎 听聽 咨諮 喂餵 围圍 处處 复復複覆 够夠 头頭
妈媽 学學 实實 对對 尝嘗嚐 尽盡儘 属屬 帮幫 并並併 库庫 应應 废廢 开開 异異 张張 当當 录錄彔 径徑 态態 愤憤 托託 报報
拨撥 换換 据據 搜蒐 数數 无無 时時 显顯 晕暈 暂暫 机機 权權 条條 来來 样樣 档檔 检檢 气氣 没沒 滚滾 满滿 点點 烂爛
烦煩 爱愛 玛瑪 现現 电電 画畫 码碼 确確 离離 种種 简簡 类類 系係 组組 绍紹 经經 结結 给給 绝絕 统統 继繼 续續 编編
联聯 范範 荐薦 见見 观觀 视視 觉覺 计計 订訂 认認 讨討 让讓 议議 记記 讲講 许許 论論 证證証 评評 诉訴 译譯 试試 话話
询詢 该該 语語 误誤 说說 诶誒 请請 谁誰 谱譜 负負 责責 败敗 费費 资資 输輸 边邊 过過 运運 还還 这這 选選 遗遺 邮郵
释釋 里裡裏 错錯 问問 难難 页頁 题題 额額 马馬 驴驢 骗騙 鸡雞 鸭鴨
"""

TRADITIONAL_FORMS = {entry[0]: entry[1:] for entry in _ENTRIES.split()}
